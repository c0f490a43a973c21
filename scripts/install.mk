.PHONY: install uninstall dist
PREFIX ?= /usr/local
# Passed in the environment, so that a path with spaces or quotes stays whole.
install uninstall dist: export PREFIX := $(PREFIX)
install uninstall dist: export DESTDIR := $(DESTDIR)
INSTALLER = BUILD=$(BUILD) VERSION=$(VERSION) scripts/install/install.sh

install: $(BUILD)/libzprof.so $(BUILD)/zprof ## Install under PREFIX (/usr/local), staged in DESTDIR if that is set
	@$(INSTALLER) install

uninstall: ## Remove what `make install` put under PREFIX
	@$(INSTALLER) uninstall

$(BUILD)/THIRD-PARTY-NOTICES: scripts/install/notices.sh | $(CUDA_READY)
	@mkdir -p $(@D)
	CC='$(CC)' $< $(CUDA_DIR)/include/nvtx3/nvToolsExt.h >$@

dist: $(BUILD)/libzprof.so $(BUILD)/zprof $(BUILD)/THIRD-PARTY-NOTICES ## Pack a relocatable archive in build/dist
	@$(INSTALLER) dist
