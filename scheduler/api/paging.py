from typing import Any

from django.core.exceptions import ValidationError
from rest_framework.exceptions import NotFound
from rest_framework.pagination import CursorPagination


class Paging(CursorPagination):
    """Pages that never count or skip rows, so the last is as quick as the first."""

    page_size = 50
    page_size_query_param = "page_size"
    max_page_size = 200
    template = None  # type: ignore[assignment]

    def get_ordering(self, request: Any, queryset: Any, view: Any) -> tuple[str, ...]:
        return (view.ordering,) if isinstance(view.ordering, str) else tuple(view.ordering)

    def paginate_queryset(self, queryset: Any, request: Any, view: Any = None) -> Any:
        try:
            return super().paginate_queryset(queryset, request, view)
        except (NotFound, ValidationError, ValueError, OverflowError):
            if self.cursor_query_param not in request.query_params:
                raise
            raise ValidationError({"cursor": "Not a cursor of this list. Follow a page's next link."}) from None
