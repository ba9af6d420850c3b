"""Lists that cost the same however long the table is."""

from typing import Any

from django.contrib.admin.options import IncorrectLookupParameters
from django.contrib.admin.views.main import ChangeList
from django.core.paginator import Paginator
from django.http import HttpRequest

COUNTED_AHEAD = 1000
LAST_PAGE = 10**6


class AtLeast(int):
    """A count that stopped early."""

    def __str__(self) -> str:
        return f"{self - 1:,}+"


def at_most(count: int, limit: int) -> int:
    return AtLeast(limit + 1) if count > limit else count


def count_up_to(queryset: Any, limit: int) -> int:
    return at_most(queryset.order_by()[: limit + 1].count(), limit)


class UncountedList(ChangeList):
    """One pass over the ids, which stops soon after the page, stands in for counting the table."""

    def get_results(self, request: HttpRequest) -> None:
        if not 1 <= self.page_num <= LAST_PAGE:
            raise IncorrectLookupParameters
        start = (self.page_num - 1) * self.list_per_page
        ids = list(self.queryset.values_list("pk", flat=True)[start : start + COUNTED_AHEAD + 1])
        if start and not ids:
            raise IncorrectLookupParameters
        self.result_count = at_most(start + len(ids), start + COUNTED_AHEAD)
        self.paginator = Paginator(range(start + len(ids[:COUNTED_AHEAD])), self.list_per_page)
        self.result_list = self.queryset.filter(pk__in=ids[: self.list_per_page])
        self.model_admin.prepare_page(request, list(self.result_list))  # type: ignore[attr-defined]
        self.multi_page = self.paginator.num_pages > 1
        self.full_result_count = None if self.query or self.get_filters_params() else self.result_count
        self.show_full_result_count = self.can_show_all = False
        self.show_admin_actions = bool(ids)
