"""One module for each command. They import a dependency only once they execute."""
