"""Draw `nodes`: as a `table`, as the `page` of one node, or as JSON `data`."""
