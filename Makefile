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
	ASYNCGEN_SKIPS=$$skips go run ./internal/testing/withservers $(MAKE) --no-print-directory -k -j $(GROUPS); \
	status=$$?; sort -u $$skips; rm -f $$skips; exit $$status

# Tests with a server mostly wait, so these groups run side by side, each with more tests at once than there are cores.
GROUPS := test-root test-brokers test-modules
BROKERS := runtime/redis runtime/nats internal/testing/pairtest
GOTEST = go test -count=1 -timeout 60m $(TESTFLAGS) $(RACE)
RACE = $(if $(filter -race,$(TESTFLAGS)),$(TRANSLATED_C:%=-gcflags=%=-race=false))
# The race detector would triple the cost of these, which are SQLite's own code. It still sees the drivers and all of ours.
TRANSLATED_C := modernc.org/sqlite/lib modernc.org/libc/... github.com/ncruces/go-sqlite3-wasm/...
# These start first.
SLOWEST := ./runtime/amqp ./internal/testing/sqltest ./runtime/mysql ./runtime/postgres ./internal/testing/e2e
PACKAGES_AT_ONCE := 4
.PHONY: $(GROUPS)

in_each = status=0; for module in $(1); do (cd $$module && $(2)) || status=1; done; exit $$status
test-root:
	@$(GOTEST) -p $(PACKAGES_AT_ONCE) -parallel 6 $(SLOWEST) ./...
test-brokers:
	@$(call in_each,$(BROKERS),$(GOTEST) -parallel 8 ./...)
test-modules:
	@$(call in_each,$(filter-out . $(BROKERS),$(MODULES)),$(GOTEST) -p 1 -parallel 4 ./...)

# The root module, without what needs a server, a worker process or a compiler.
test-quick:
	go test -count=1 -short -p 8 -parallel 16 $(TESTFLAGS) $(RACE) ./generator ./example/airline ./runtime/sqlite ./runtime/async ./...

# All tests under the race detector, with those that make test leaves out: every rule on every backend, many kills,
# real leases, and other versions of servers. Then a minute of each fuzzer. ".ci/run long" installs those versions first.
test-long:
	ASYNCGEN_LONG=1 $(MAKE) --no-print-directory test TESTFLAGS="-race $(TESTFLAGS)" PACKAGES_AT_ONCE=2
	@for program in $$ASYNCGEN_OTHER_RABBITMQS; do \
		echo "$$program"; \
		ASYNCGEN_LONG=1 ASYNCGEN_RABBITMQ=$$program go test -count=1 -timeout 30m -race -parallel 6 $(TESTFLAGS) ./runtime/amqp || exit 1; \
	done
	go test -run '^$$' -fuzz FuzzParse -fuzztime 1m -fuzzminimizetime 100x ./generator/internal/directive
	go test -run '^$$' -fuzz FuzzReceive -fuzztime 1m -fuzzminimizetime 100x ./runtime/async

# These give the figures of docs/performance.md. BENCH chooses benchmarks by name, and BENCHFLAGS goes to them, as in BENCHFLAGS="-rounds 1".
BENCH := Headline|Throughput|Streams|Interfaces|Hops|IndexAndCipher|Latency|OneCaller|RoundTrip|LargePayloads|Submit|Tx|Outbox|Backlog|Ceiling|Processes|Idle|Overhead|Ordered|QuietKey|Rate|FarKeys|Steps|HighLimit|FarRate|SendAll|Members|Schedules|MySQL|Workflows|Gather|Expired
bench:
	cd bench && ASYNCGEN_LONG=1 go test -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 3h -chart ../docs/throughput.svg $(BENCHFLAGS)

# The headline ratios, in five minutes.
bench-quick:
	cd bench && go test -run '^$$' -bench 'Throughput|Submit|Tx|Outbox' -benchtime 1x -timeout 30m -quick -rounds 3 -length 1500ms $(BENCHFLAGS)

bench-soak:
	cd bench && go test -run '^$$' -bench Soak -benchtime 1x -timeout 60m $(BENCHFLAGS)

bench-checks:
	go test -run '^$$' -bench . -benchtime 11x ./generator
	ASYNCGEN_LONG=1 go test -run '^$$' -bench . -benchtime 1x -timeout 60m -p 1 ./runtime/...
	go run ./internal/testing/withservers go test -v -run '^$$' -bench . -benchtime 1x -timeout 60m -p 1 ./internal/testing/upgradetest ./internal/testing/sqltest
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
