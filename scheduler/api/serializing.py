from datetime import UTC
from typing import Any

from django.db import models
from rest_framework import ISO_8601, serializers


class MomentField(serializers.DateTimeField):
    """ISO 8601 in UTC, whatever the host's formats."""

    def __init__(self, **options: Any) -> None:
        super().__init__(format=ISO_8601, input_formats=[ISO_8601], default_timezone=UTC, **options)


class ModelSerializer(serializers.ModelSerializer):
    """Describes and shows a model. Writing is the service's job."""

    serializer_field_mapping = {
        **serializers.ModelSerializer.serializer_field_mapping,
        models.DateTimeField: MomentField,
    }
