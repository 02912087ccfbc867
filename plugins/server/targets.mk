# The client packages pin much of their own, so they live apart from .venv and reach it only over HTTP.
CLIENTS := plugins/server/clients
CLIENTS_GROUP := --group plugins/server/pyproject.toml:clients

.PHONY: test-clients client-constraints

test-clients: $(CONVERT) $(CLIENTS)/.venv/.installed
	TOKENLOOM_COMMAND=$(abspath $(BIN)/tokenloom) $(CLIENTS)/.venv/bin/pytest -q $(CLIENTS) $(ARGS)

client-constraints: | $(UV)
	env -u UV_CONSTRAINT $(UV) pip compile -q --upgrade --universal --python-version 3.11 \
		--no-header --no-annotate $(CLIENTS_GROUP) > $(CLIENTS)/constraints.new
	mv $(CLIENTS)/constraints.new $(CLIENTS)/constraints.txt

$(CLIENTS)/.venv/.installed: plugins/server/pyproject.toml $(CLIENTS)/constraints.txt | $(UV)
	$(UV) venv -q --allow-existing --python $(PYTHON) $(@D)
	UV_CONSTRAINT=$(CLIENTS)/constraints.txt $(UV) pip install -q --python $(@D) $(CLIENTS_GROUP)
	touch $@
