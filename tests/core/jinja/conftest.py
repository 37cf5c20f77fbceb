from core.chat.driver import ours

__all__ = ["ours"]
