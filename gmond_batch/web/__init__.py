"""The pages in the browser. They draw the same answers as the commands do.

`door` tells who a visitor is, `sight` what they may see, and `cluster` shares one poll among all.
"""
