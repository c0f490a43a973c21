.PHONY: test-install
test-install: all $(VENV)/ready ## Install by make, archive and pip, and profile a program with each
	$(VENV)/bin/pytest -q test/install $(PYTEST_ARGS)
