shop: $(wildcard *.go) go.mod go.sum
	@go build -buildvcs=false -o $@ . && touch $@
