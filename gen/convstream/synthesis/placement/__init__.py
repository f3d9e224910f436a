"""convstream's own placer, for designs that fill much of a chip.

nextpnr's placers leave the wires of such a design so long that its router slows to a crawl. So nextpnr only packs and
routes, and in between the cells are placed here: `spreading` finds their rough places, `slots` makes those legal, and
`annealing` shortens the slowest paths.
"""
