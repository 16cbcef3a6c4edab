"""Other people's tables: photometry, catalogues and lists of objects.

`formats` turns any file into blocks of `Rows`, a `Sheet` knows the role of each column, and
`quantities` reads what the cells mean. `reader` joins these for photometry, as `catalogues` does
for lists of positions.
"""
