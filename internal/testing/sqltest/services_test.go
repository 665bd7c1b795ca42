package sqltest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// work is a worker process of both services, or with a fifth argument a sender of batches.
func work(ctx context.Context, args []string) error {
	journal, err := os.OpenFile(args[3], os.O_APPEND|os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	p, err := connect(ctx, site{database: args[0], broker: args[1]}.withRealLeases())
	if err != nil {
		return err
	}
	defer func() { _ = p.close() }()
	bus, err := async.New(p.backend, async.Config{Queue: args[2], Store: p.store, Logger: quiet})
	if err != nil {
		return err
	}
	if len(args) > 4 {
		return sendBatches(ctx, bus)
	}
	if err := errors.Join(
		RegisterBank(bus, &Bank{DB: p.db, Commands: NewBankCommands(bus), Journal: journal}),
		RegisterAirline(bus, Desk{p.db}),
		backendtest.RegisterFlow(bus, journal),
		backendtest.RegisterCustomers(bus),
		registerOrders(bus, p.db, journal),
		testjobs.RegisterBulk(bus, indexer(p.db, journal)),
		async.OnOutcome(bus, func(_ context.Context, cmd AirlineReserveCommand, status async.Status[int]) error {
			_, err := fmt.Fprintln(journal, cmd.Customer, status.Result, errors.Is(status.Err, ErrFlightFull))
			return err
		}),
	); err != nil {
		return err
	}
	return bus.Run(ctx)
}

func lines(journal string) []string {
	data, _ := os.ReadFile(journal)
	return strings.Split(string(data), "\n")[:strings.Count(string(data), "\n")]
}

func TestServicesSurviveKills(t *testing.T) {
	testserver.Long(t)
	t.Parallel()
	onOwnServers(t, func(t *testing.T, s site) {
		t.Run("Bank", func(t *testing.T) { bank(t, s) })
		t.Run("Airline", func(t *testing.T) { airline(t, s) })
		rig := s.own
		if s.broker != "" {
			rig = s.rig
		}
		t.Run("Flow", func(t *testing.T) { s.killUnderFlow(rig(t)) })
		t.Run("Batches", func(t *testing.T) { s.killBatches(rig(t)) })
	})
}

func TestAStoreBesideRabbitMQ(t *testing.T) {
	t.Parallel()
	broker := testserver.SharedRabbitMQ(t)
	t.Run("Contract", func(t *testing.T) {
		t.Parallel()
		r, _ := site{database: testserver.SharedPostgreSQL(t).Database(t), broker: broker}.rig(t)
		backendtest.RunContract(t, r.Open, r.OpenStore)
	})
	t.Run("DelaysFallBack", func(t *testing.T) {
		t.Parallel()
		delaysFallBackToTheBroker(t, site{database: testserver.SharedPostgreSQL(t).Database(t), broker: broker})
	})
	t.Run("StoreDown", func(t *testing.T) {
		t.Parallel()
		server := testserver.PostgreSQL(t)
		storeDown(t, site{database: server.Database(t), broker: broker, servers: []*testserver.Server{server.Server}})
	})
}

func bank(t *testing.T, s site) {
	const accounts, rounds, perRound = 10, 8, 150
	r, p := s.rig(t)
	ctx, journal := t.Context(), filepath.Join(t.TempDir(), "journal")
	r.Must(p.db.Exec(ctx, `CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL, moves int NOT NULL)`))
	r.Must(p.db.Exec(ctx, `CREATE TABLE transfers (id int PRIMARY KEY, source int, target int, amount int)`))
	for id := range accounts {
		r.Must(p.db.Exec(ctx, `INSERT INTO accounts VALUES ($1, 0, 0)`, id))
	}
	commands := NewBankCommands(r.Bus(async.Config{}))
	// Every fourth transfer is rolled back after its command was sent. Others fail with the server.
	order := func(id int) {
		random := rand.New(rand.NewPCG(1, uint64(id)))
		transfer := Transfer{
			ID:     id,
			From:   random.IntN(accounts),
			To:     random.IntN(accounts),
			Amount: 1 + random.IntN(1000),
		}
		if err := p.db.InTx(ctx, func(ctx context.Context) error {
			return errors.Join(
				commands.Withdraw(ctx, transfer),
				p.db.Exec(ctx, `INSERT INTO transfers VALUES ($1, $2, $3, $4)`, id, transfer.From, transfer.To,
					transfer.Amount),
				map[int]error{0: errors.New("changed my mind")}[id%4])
		}); err != nil && id%4 != 0 {
			time.Sleep(100 * time.Millisecond)
		}
	}

	workers := []*testserver.Process{s.spawn(r, journal), s.spawn(r, journal)}
	var next atomic.Int64
	serverKills := 0
	for round := range rounds {
		if round == 2 && s.broker != "" {
			testserver.AwaitNewQueues()
		}
		var callers sync.WaitGroup
		for range 3 {
			callers.Go(func() {
				for range perRound / 3 {
					order(int(next.Add(1)))
				}
			})
		}
		before := len(lines(journal))
		r.Eventually("the workers are busy", func() bool { return len(lines(journal)) > before+20 })
		workers[round%2].Kill()
		if round%2 == 1 && round < 6 && len(s.servers) > 0 {
			server := s.servers[round/2%len(s.servers)]
			server.Kill()
			server.Start()
			serverKills++
		}
		for i, worker := range workers {
			if worker.Ended() {
				workers[i] = s.spawn(r, journal)
			}
		}
		callers.Wait()
	}

	var transfers [][]int
	var err error
	r.Eventually("the database answers", func() bool {
		transfers, err = p.db.Ints(ctx, `SELECT id, source, target, amount FROM transfers`)
		return err == nil
	})
	// starts counts the methods that would start if nothing were killed.
	want, committed, moves, starts := make([][]int, accounts), map[string]bool{}, 0, len(transfers)
	for id := range want {
		want[id] = []int{0}
	}
	for _, row := range transfers {
		transfer := Transfer{row[0], row[1], row[2], row[3]}
		if committed[strconv.Itoa(transfer.ID)] = true; !transfer.Blocked() {
			want[transfer.From][0] -= transfer.Amount
			want[transfer.To][0] += transfer.Amount
			moves += 2
			starts++
		}
		if transfer.Retried() {
			starts++
		}
	}
	r.Eventually("the money has moved", func() bool {
		rows, err := p.db.Ints(
			ctx, `SELECT (SELECT sum(moves) FROM accounts), (SELECT count(*) FROM asyncgen_messages)`)
		return err == nil && rows[0][0] >= moves && rows[0][1] == 0
	})
	for _, worker := range workers {
		_ = worker.Interrupt()
	}
	got, err := p.db.Ints(ctx, `SELECT balance FROM accounts ORDER BY id`)
	r.Must(err)
	if !slices.EqualFunc(got, want, slices.Equal) || p.count(r, `SELECT sum(moves) FROM accounts`) != moves ||
		len(transfers) < rounds*perRound/3 {
		t.Errorf("after %d transfers the balances are %v, want %v", len(transfers), got, want)
	}
	for _, id := range lines(journal) {
		if !committed[id] {
			t.Errorf("transfer %s was rolled back, and ran", id)
		}
	}
	t.Logf("%d transfers committed, %d moves, %d methods started", len(transfers), moves, len(lines(journal)))
	// A caller sends inside its transaction, and so repeats nothing.
	backendtest.ExpectDuplicates(t, len(lines(journal))-starts, backendtest.DuplicateLimit(rounds, serverKills, 0))
}

func airline(t *testing.T, s site) {
	const customers, seats = 200, 50
	r, p := s.rig(t)
	journal := filepath.Join(t.TempDir(), "journal")
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	r.Must(p.db.Exec(ctx, `CREATE TABLE flight (seats int, sold int)`))
	r.Must(p.db.Exec(ctx, `INSERT INTO flight VALUES ($1, 0)`, seats))
	bus := r.Bus(async.Config{})
	other, _ := s.rig(t)
	other.Queue = r.Queue
	tracker := other.Bus(async.Config{})
	reserve := func(customer int) (int, error) {
		if customer%2 == 0 {
			return NewAirlineProducer(bus).Reserve(ctx, customer)
		}
		ticket, err := async.Submit(ctx, bus, AirlineReserveCommand{Customer: customer})
		if err == nil {
			ticket, err = async.Track[AirlineReserveCommand](ctx, tracker, ticket.ID())
		}
		if err != nil {
			return 0, err
		}
		return ticket.Wait(ctx)
	}

	doomed := s.spawn(r, journal)
	answers := make(chan string, customers)
	var seated atomic.Int64
	for customer := range customers {
		go func() {
			seat, err := reserve(customer)
			if err == nil && seated.Add(1) == 10 {
				doomed.Kill()
			} else if err != nil && !errors.Is(err, ErrFlightFull) {
				t.Errorf("customer %d: %v", customer, err)
			}
			answers <- fmt.Sprint(customer, seat, err != nil)
		}()
	}
	backendtest.Receive(t, doomed.Exited())
	s.spawn(r, journal)
	s.spawn(r, journal)

	want, holders := map[string]bool{}, map[string]int{}
	for range customers {
		answer := backendtest.Receive(t, answers)
		want[answer] = true
		holders[strings.Fields(answer)[1]]++
	}
	if len(holders) != seats+1 || holders["0"] != customers-seats {
		t.Errorf("customers by seat: %v", holders)
	}
	r.Eventually("each customer is notified", func() bool {
		told := map[string]bool{}
		for _, line := range lines(journal) {
			if told[line] = true; !want[line] {
				t.Fatalf("%q was told to a customer who had another answer", line)
			}
		}
		return len(told) == customers
	})
	limit := backendtest.InHand
	if s.broker != "" {
		// The killed process may have given the broker as many callbacks that are still in the outbox.
		limit *= 2
	}
	backendtest.ExpectDuplicates(t, len(lines(journal))-customers, limit)
}
