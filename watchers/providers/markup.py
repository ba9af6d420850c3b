import html
import re

MAX_MARKUP = 50_000
# The last is no character, and thousands of digits would make `html.unescape` raise.
HIDDEN = re.compile(r"<(script|style)\b.*?(?:</\1\s*>|\Z)|<!--.*?(?:-->|\Z)|&#\d{10,};?", re.I | re.S)
BREAK = re.compile(r"</?(?:p|br|div|li|tr|td|th|h[1-6]|blockquote|pre)\b[^<>]*>", re.I)
TAG = re.compile(r"</?[a-z][^<>]*>", re.I)


def plain_text(markup: str) -> str:
    """The words of an HTML fragment. The result is text, to be escaped wherever it is shown."""
    visible = HIDDEN.sub("", markup[:MAX_MARKUP])
    return " ".join(html.unescape(TAG.sub("", BREAK.sub(" ", visible))).split())
