.PHONY: test-real
REAL_PACKAGES := lammps openmpi-bin libopenmpi-dev gfortran

test-real: test-build $(VENV)/ready ## Install PyTorch, LAMMPS, MPI and other large programs, and profile them
	@dpkg -s $(REAL_PACKAGES) >/dev/null 2>&1 || \
		$$([ "$$(id -u)" = 0 ] || echo sudo) apt-get install -qy --no-install-recommends $(REAL_PACKAGES)
	ZPROF_TEST_INSTALL=1 $(VENV)/bin/pytest -q test/real $(PYTEST_ARGS)
