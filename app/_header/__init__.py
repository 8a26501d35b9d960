"""`--header`: C that declares a buffer program's public functions, on plain pointers."""
