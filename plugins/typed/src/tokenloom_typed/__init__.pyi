from .type_schema import schema_of as schema_of
