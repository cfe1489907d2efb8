"""JAX building blocks for the code that builds one row. They do no I/O and keep no state.

A table is a short array with one entry for each span, document or example of a row. Its size is fixed when the
code is compiled, so it usually ends in spare entries. Recipes do their arithmetic on tables, and touch the row's
tokens as seldom as they can. In shapes, C counts a row's segments and K its spans or packed examples.
"""
