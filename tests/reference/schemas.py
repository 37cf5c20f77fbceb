"""Pydantic models that between them use all that structured output supports."""

import datetime
import enum
import fractions
import ipaddress
import uuid
from typing import Annotated, Any, Literal

from pydantic import UUID4, UUID6, UUID8, Base64UrlBytes, BaseModel, ConfigDict, Field, HttpUrl, IPvAnyInterface


class Colour(enum.Enum):
    RED = "red"
    REDDISH = "reddish"
    ODD = 'é "\\\n😀'


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = Field(ge=1, le=9)


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"
    name: str = Field(min_length=2, max_length=8)


class Owner(BaseModel):
    name: str
    pet: Cat | Dog = Field(discriminator="kind")
    other: Cat | Dog | None = None
    colour: Colour = Field(description="a $ref with a sibling")


class Tree(BaseModel):
    value: Literal[1, 12, -2, True, None]
    children: list["Tree"] = Field(default=[], max_length=2)


class Numbers(BaseModel):
    any: float
    whole: int
    share: float = Field(gt=0, lt=1)
    cold: float = Field(ge=-273.15, le=-0.5)
    year: int = Field(ge=1987, lt=2031)
    fives: int = Field(gt=-100, le=1000, multiple_of=5)
    quarters: float = Field(ge=-3, le=3, multiple_of=0.25)


class Texts(BaseModel):
    when: datetime.datetime
    day: datetime.date
    time: datetime.time
    span: datetime.timedelta
    id: uuid.UUID
    id4: UUID4
    v4: ipaddress.IPv4Address
    v6: ipaddress.IPv6Address
    link: HttpUrl
    code: str = Field(pattern=r"^[A-Z]{2}-\d{3,5}(/[a-zé]+)?$", min_length=7, max_length=12)


class RareTexts(BaseModel):
    id6: UUID6
    id8: UUID8
    v4: ipaddress.IPv4Interface
    v6: ipaddress.IPv6Interface
    either: IPvAnyInterface
    token: Base64UrlBytes
    share: fractions.Fraction


class Collections(BaseModel):
    model_config = ConfigDict(extra="allow")

    pair: tuple[int, str]
    some: list[bool] = Field(min_length=1, max_length=3)
    counts: dict[str, int] = Field(min_length=1, max_length=3)
    by_colour: dict[Colour, float]
    by_code: dict[Annotated[str, Field(pattern=r"^x\d$")], bool]
    colours: set[Colour] = Field(min_length=2)
    tags: set[str]
    ids: set[int]
    anything: Any


MODELS: list[type[BaseModel]] = [Owner, Tree, Numbers, Texts, RareTexts, Collections]
