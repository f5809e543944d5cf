node_modules/.package-lock.json: package.json
	@npm install --no-package-lock --no-audit --no-fund --loglevel=error >/dev/null
	@mkdir -p node_modules && touch $@
