PYTHON ?= python$(file < .python-version)
BIN := .venv/bin
PIP_INSTALL := $(BIN)/pip install --disable-pip-version-check
UV := $(BIN)/uv --system-certs
# For a KDC, a browser, a switch, the systemd unit and a shell.
# Outside Debian, install their equivalents and run: make test TEST_PACKAGES=
TEST_PACKAGES ?= krb5-kdc krb5-admin-server krb5-user libkrb5-dev gcc openssl \
	chromium chromium-driver openvswitch-switch iproute2 ethtool iputils-ping systemd strace fish

# Tests start mrtune hundreds of times, and without cached bytecode each start compiles it again.
unexport PYTHONDONTWRITEBYTECODE
# Tests already run in parallel, so further threads would only compete.
check test test-all: export OMP_NUM_THREADS = 1

.PHONY: check test test-all lint test-quick test-without-hadoop test-on-hadoop \
	demo setup lock docs system-packages test-packages

check: .venv/installed-for-tests
	$(MAKE) --jobs=2 --output-sync lint test-quick

# In parallel, because the Hadoop tests often leave a core idle.
test: .venv/installed-for-tests
	$(MAKE) --jobs=2 --output-sync test-on-hadoop lint test-without-hadoop

test-all: test
	scripts/install-exhaustive.sh
	$(BIN)/pytest -m exhaustive

lint: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

test-quick: .venv/installed-for-tests
	$(BIN)/pytest --numprocesses=auto --maxprocesses=8 --dist=loadfile --durations=10 \
		-m "not (slow or server or sandbox or exhaustive)"

test-without-hadoop: .venv/installed-for-tests
	$(BIN)/pytest --durations=10 -m "not sandbox and not exhaustive"

test-on-hadoop: .venv/installed-for-tests
	$(BIN)/pytest --durations=10 -m "sandbox and not exhaustive"

demo: setup
	@scripts/demo.sh

setup: .venv/installed

# Pins the latest release of each library that the tests use.
lock: $(BIN)/uv
	$(UV) pip compile --quiet --upgrade --python $(BIN)/python --universal --no-annotate \
		--custom-compile-command "make lock" --output-file requirements.lock \
		--extra dev --extra kerberos --extra networks setup.cfg

docs: setup
	$(BIN)/python -m scripts.command_reference

$(BIN)/pip: | system-packages
	$(PYTHON) -m venv .venv

$(BIN)/uv: | $(BIN)/pip
	$(PIP_INSTALL) --constraint requirements.lock uv

.venv/installed: setup.cfg | $(BIN)/pip
	$(PIP_INSTALL) --editable .
	touch $@

# uv downloads and unpacks torch's 3 GB of wheels in parallel, which pip does not.
.venv/installed-for-tests: setup.cfg requirements.lock | test-packages $(BIN)/uv
	$(UV) pip install --python $(BIN)/python --compile-bytecode --constraint requirements.lock \
		--editable '.[dev,kerberos,networks]'
	$(BIN)/python -m tests.support.python39
	touch .venv/installed $@

system-packages:
	@scripts/install-system-packages.sh $(PYTHON)

test-packages: | system-packages
	@scripts/install-system-packages.sh $(PYTHON) $(TEST_PACKAGES)
