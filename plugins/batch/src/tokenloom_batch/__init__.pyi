from .ray_cluster import local_ray as local_ray
from .ray_mapper import RowMapper as RowMapper
from .records import Summary as Summary
from .runner import run_job as run_job
