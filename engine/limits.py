"""Limits on what is read and run. Each is far above real use; input past one is refused in a line."""

MAX_FILE_BYTES = 1 << 20
MAX_DATABASE_BYTES = 256 << 20  # a compile_commands.json; a larger one is passed over
MAX_WORKSPACE_ENTRIES = 200_000  # files and folders that are listed in a search for headers and launches
MAX_NESTING = 128  # brackets or #if branches inside one another
MAX_MACRO_DEPTH = 64  # macros inside one another
MAX_MACRO_TOKENS = 500_000  # handled while expanding all the macros of one file
MAX_WORKLOAD_BYTES = 16 << 30  # the buffers of one case together

# Code that is deeper or larger than these is kept as text, so that every later pass may recurse freely.
MAX_TREE_DEPTH = 96
MAX_ALIAS_DEPTH = 5
MAX_ALIAS_NODES = 400
