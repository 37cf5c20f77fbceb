from core.text.chat.driver import ours

__all__ = ["ours"]
