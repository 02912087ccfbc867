from .schema import json_schema_to_gbnf as json_schema_to_gbnf
