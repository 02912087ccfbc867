"""The `llg:` grammar engine.

It differs from plain llguidance in four ways. `lenient` and `coerce_one_of` are always off, since they drop
constraints. Finished JSON is also validated, since the masks admit a few invalid values, such as a declared
key spelt again with escapes. `%json` inside Lark has the `free` layout, unless its `x-guidance` sets
separators. And the budgets for work are ten times llguidance's defaults.
"""
