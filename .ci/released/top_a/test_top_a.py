from tokenloom.testing.conformance import SamplerSuite


class TestTopA(SamplerSuite):
    sampler = "my_top_a:0.5"
