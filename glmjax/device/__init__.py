"""JAX building blocks for the code that builds one row. They do no I/O and keep no state.

A table is a short array with one entry for each span, document or example of a row. Its size is fixed when the
code is compiled, so it usually ends in spare entries. Recipes do their arithmetic on tables, and touch the row's
tokens as seldom as they can. In shapes, C counts a row's segments and K its spans or packed examples.

To write fast code here:

- `materialize` an integer result that is read many times (`fusion.py`). XLA's CPU compiler copies arithmetic that
  looks cheap into each consumer, so a draw made once per span would be repeated for every token. A test inspects the
  compiled program, and fails if a JAX release defeats this.
- Count and find positions with `BitSet`. Popcounts of 32-bit words beat a row-long `cumsum` or `searchsorted`.
- Store small integers narrow (`narrow`, `small_draws`), so that a vector instruction serves more of them.
- Sort one array, with the index packed into the key. On a CPU, sorting several operands, as `argsort` does, is far
  slower.
- Use no `cond` or `while_loop` on a row's data. Under sharding, its predicate needs communication between devices.
"""
