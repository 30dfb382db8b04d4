"""The routes. Each reads its arguments, gets one answer from the `Visit`, and names a template."""

from gmond_batch.web.pages import jobs, nodes, overview, search, usage, waste

BLUEPRINTS = [page.blueprint for page in (overview, nodes, jobs, waste, usage, search)]
