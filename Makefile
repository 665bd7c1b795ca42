# The root module, and those that keep their dependencies out of it.
MODULES := . golangci internal/testing/pairtest runtime/redis runtime/nats example/prometheus example/libraries internal/testing/browsertest internal/testing/sqlitetest bench
PUBLIC := generator generator/analyzer $(filter-out runtime/internal,$(wildcard runtime/*))

.PHONY: demo test test-quick test-long bench bench-quick bench-soak bench-checks generate check api

# Generate and run the example. At a terminal it then stays, and serves its admin page.
demo:
	go generate ./example/airline/...
	@if [ -t 0 ] && [ -t 1 ]; then serve=-serve; fi; go run ./example/airline $$serve

# Tests start private servers from installed programs, and skip where one is missing.
# TESTFLAGS goes to go test, as in TESTFLAGS=-race.
test:
	@skips=$$(mktemp) || exit 1; \
	export ASYNCGEN_SKIPS=$$skips; status=0; \
	for module in $(MODULES); do (cd $$module && go list -export -deps -test $(RACE) ./... >/dev/null) || status=1; done; \
	$(MAKE) --no-print-directory -k -j $(GROUPS) || status=1; \
	$(MAKE) --no-print-directory test-runtime || status=1; \
	sort -u $$skips; rm -f $$skips; exit $$status

# Tests with a server mostly wait, so these groups run side by side, each with more tests at once than there are cores.
# Those that only compute are nice: they fill the gaps. Any more at once would have a worker miss its short lease on two cores.
# So everything is compiled before them, and the databases' tests, which keep their servers busy, come after them.
GROUPS := test-amqp test-computing test-modules
RACE = $(if $(filter -race,$(TESTFLAGS)),-race $(TRANSLATED_C:%=-gcflags=%=-race=false))
GOTEST = go test -count=1 -timeout 30m $(TESTFLAGS) $(RACE)
# The race detector would triple the cost of these, which are SQLite's own code. It still sees the drivers and all of ours.
TRANSLATED_C := modernc.org/sqlite/lib modernc.org/libc/... github.com/ncruces/go-sqlite3-wasm/...
COMPUTING := ./generator/... ./cmd/... ./runtime/internal/simulation
SLOWEST := ./internal/testing/sqltest ./runtime/mysql ./runtime/postgres ./internal/testing/e2e ./internal/testing/upgrade
.PHONY: $(GROUPS) test-runtime

test-amqp:
	@$(GOTEST) -parallel 6 ./runtime/amqp
test-runtime:
	@$(GOTEST) -p 2 -parallel 3 $(SLOWEST) $(filter-out $(shell go list ./runtime/amqp $(COMPUTING) $(SLOWEST)),$(shell go list -e ./...))
test-computing:
	@nice -n 19 $(GOTEST) $(COMPUTING)
test-modules:
	@status=0; for module in $(filter-out .,$(MODULES)); do (cd $$module && $(GOTEST) -p 1 -parallel 4 ./...) || status=1; done; exit $$status

# The root module, without what needs a server, a worker process or a compiler. Those that wait longest start first.
test-quick:
	go test -count=1 -short -p 8 -parallel 16 $(TESTFLAGS) $(SLOWEST) ./runtime/sqlite ./runtime/memory ./...

# The fault tests that need a cluster, and a minute of each fuzzer.
test-long:
	ASYNCGEN_LONG=1 go test -count=1 -timeout 30m -v $(TESTFLAGS) -run '^TestLong' ./runtime/...
	go test -run '^$$' -fuzz FuzzParse -fuzztime 1m -fuzzminimizetime 100x ./generator/internal/directive
	go test -run '^$$' -fuzz FuzzReceive -fuzztime 1m -fuzzminimizetime 100x ./runtime/async

# These give the figures of docs/performance.md. BENCH chooses benchmarks by name, and BENCHFLAGS goes to them, as in BENCHFLAGS="-rounds 1".
BENCH := Throughput|Latency|OneCaller|RoundTrip|LargePayloads|Submit|Tx|Outbox|Backlog|Ceiling|Processes|Idle|Overhead|Ordered|QuietKey|Rate|SendAll|Members|Schedules|MySQL
bench:
	cd bench && go test -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 3h -chart ../docs/throughput.svg $(BENCHFLAGS)

# The headline ratios, in five minutes.
bench-quick:
	cd bench && go test -run '^$$' -bench 'Throughput|Submit|Tx|Outbox' -benchtime 1x -timeout 30m -quick -rounds 3 -length 1500ms $(BENCHFLAGS)

bench-soak:
	cd bench && go test -run '^$$' -bench Soak -benchtime 1x -timeout 60m $(BENCHFLAGS)

bench-checks:
	go test -run '^$$' -bench . -benchtime 11x ./generator
	go test -run '^$$' -bench . -benchtime 1x -timeout 60m -p 1 ./runtime/... ./internal/testing/upgrade
	cd internal/testing/pairtest && go test -run '^$$' -bench . -benchtime 1x -count 5

generate:
	go generate ./...
	cd bench && go generate

# The type checker, the linter, our analyzer, stale generated files, the API, and other systems.
check:
	go tool asyncgen -check ./...
	cd bench && go tool asyncgen -check
	@vet=$$(go tool -n asyncvet) && for module in $(MODULES); do \
		echo "checking $$module"; \
		(cd $$module && go build ./... && go vet ./... && go vet -vettool="$$vet" ./... && go mod tidy -diff && golangci-lint run ./...) || exit 1; \
	done
	@for package in $(PUBLIC); do \
		broken=$$(cd $$package && apidiff -incompatible $(CURDIR)/api/$${package##*/}.export .) || exit 1; \
		[ -z "$$broken" ] || { echo "$$package has an incompatible change:"; echo "$$broken"; exit 1; }; \
	done
	GOOS=darwin go build ./...
	GOOS=windows go build ./...

# Record the API, for make check to compare with.
api:
	@for package in $(PUBLIC); do (cd $$package && GOFLAGS=-trimpath apidiff -w $(CURDIR)/api/$${package##*/}.export .) || exit 1; done
