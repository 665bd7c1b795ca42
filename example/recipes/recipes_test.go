package recipes_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asyncgen/asyncgen/example/recipes"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/memory"
)

// service implements every recipe. It notes each try with its time, and then does what method says.
type service struct {
	*testing.T
	bus    *async.Bus
	method func(ctx context.Context, call string) error
	began  time.Time
	mu     sync.Mutex
	tries  []string
}

func (s *service) run(ctx context.Context, format string, args ...any) error {
	call := fmt.Sprintf(format, args...)
	s.note(call)
	return s.method(ctx, call)
}

func (s *service) note(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tries = append(s.tries, fmt.Sprint(time.Since(s.began).Round(100*time.Millisecond), " ", text))
}

func (s *service) Post(ctx context.Context, account string, _ int) error {
	return s.run(ctx, "post %s", account)
}
func (s *service) Close(ctx context.Context, account string) error {
	return s.run(ctx, "close %s", account)
}
func (s *service) Export(ctx context.Context, tenant string, _ int) error {
	return s.run(ctx, "export %s", tenant)
}
func (s *service) Book(ctx context.Context, parcel string) error {
	return s.run(ctx, "book %s", parcel)
}
func (s *service) Recall(ctx context.Context, parcel string) error {
	return s.run(ctx, "recall %s", parcel)
}
func (s *service) Index(ctx context.Context, _, title string) error {
	return s.run(ctx, "index %s", title)
}
func (s *service) Preview(ctx context.Context, _, title string) error {
	return s.run(ctx, "preview %s", title)
}
func (s *service) Invoice(ctx context.Context, to string) error { return s.run(ctx, "invoice %s", to) }
func (s *service) Remind(ctx context.Context, cart string) error {
	return s.run(ctx, "remind %s", cart)
}
func (s *service) Send(ctx context.Context, tenant string) error {
	return s.run(ctx, "digest %s", tenant)
}
func (s *service) Thank(ctx context.Context, order string) error {
	return s.run(ctx, "thank %s", order)
}
func (s *service) Ship(ctx context.Context, order string) error { return s.run(ctx, "ship %s", order) }
func (s *service) Report(ctx context.Context, _ string) error {
	text, err := recipes.Summary(ctx, s.bus)
	s.note(text)
	return err
}

func (s *service) must(errs ...error) {
	s.Helper()
	if err := errors.Join(errs...); err != nil {
		s.Fatal(err)
	}
}

// expect lets a day pass, and compares the tries. Those of one moment may come in any order.
func (s *service) expect(want ...string) {
	s.Helper()
	time.Sleep(25 * time.Hour)
	s.must(s.bus.Close())
	if !slices.Equal(slices.Sorted(slices.Values(s.tries)), slices.Sorted(slices.Values(want))) {
		s.Errorf("the tries were %q, want %q", s.tries, want)
	}
}

// cook runs a test in fake time, which begins on a Saturday at midnight.
func cook(t *testing.T, test func(context.Context, *service)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		backend := memory.New()
		bus, err := async.New(backend, async.Config{
			Queue:   "recipes",
			Workers: 4,
			Logger:  slog.New(slog.DiscardHandler),
			Backoff: func(int) time.Duration { return time.Minute },
		})
		s := &service{T: t, bus: bus, began: time.Now(), method: func(context.Context, string) error { return nil }}
		s.must(err)
		defer func() { s.must(bus.Close(), backend.Close()) }()
		s.must(recipes.RegisterAccounts(bus, s), recipes.RegisterExports(bus, s), recipes.RegisterCarrier(bus, s),
			recipes.RegisterSearch(bus, s), recipes.RegisterBilling(bus, s), recipes.RegisterCarts(bus, s),
			recipes.RegisterDigests(bus, s), recipes.RegisterOrderPlaced(bus, s), bus.Start(t.Context()))
		test(t.Context(), s)
	})
}

func TestOneAtATimeForEachAccount(t *testing.T) {
	cook(t, func(ctx context.Context, s *service) {
		s.method = func(ctx context.Context, call string) error {
			if info, _ := async.InfoFrom(ctx); call == "post a" && info.Attempt == 1 {
				return errors.New("busy")
			}
			return nil
		}
		accounts := recipes.NewAccountsProducer(s.bus)
		s.must(recipes.PayOut(ctx, accounts, "a", 1), recipes.PayOut(ctx, accounts, "b", 1))
		s.expect("0s post a", "0s post b", "0s close b", "1m0s post a", "1m0s close a")
	})
}

func TestFairnessBetweenTenants(t *testing.T) {
	cook(t, func(ctx context.Context, s *service) {
		s.method = func(context.Context, string) error { time.Sleep(time.Minute); return nil }
		exports := recipes.NewExportsProducer(s.bus)
		for year := range 100 {
			s.must(exports.Export(ctx, "large", year))
		}
		s.must(exports.Export(ctx, "small", 0))
		time.Sleep(time.Second)
		if n, err := recipes.StopExports(ctx, s.bus, "large"); n != 100 || err != nil {
			s.Errorf("cancelled %d, %v", n, err)
		}
		s.expect("0s export large", "0s export large", "0s export small")
	})
}

func TestAPartnersRateLimitAndACircuitBreaker(t *testing.T) {
	cook(t, func(ctx context.Context, s *service) {
		s.method = func(_ context.Context, call string) error {
			if call == "recall a" && time.Since(s.began) < time.Second {
				return recipes.Verdict(&http.Response{
					StatusCode: http.StatusTooManyRequests,
					Header:     http.Header{"Retry-After": {"5"}},
				})
			}
			return recipes.Verdict(&http.Response{StatusCode: map[string]int{"book b": http.StatusNotFound}[call]})
		}
		carrier := recipes.NewCarrierProducer(s.bus)
		s.must(carrier.Book(ctx, "a"), carrier.Recall(ctx, "a"), carrier.Book(ctx, "b"))
		s.expect("0s book a", "100ms recall a", "5.1s book b", "5.2s recall a")
	})
}

func TestTheNewestOnly(t *testing.T) {
	cook(t, func(ctx context.Context, s *service) {
		s.method = func(context.Context, string) error { time.Sleep(10 * time.Second); return nil }
		search := recipes.NewSearchProducer(s.bus)
		for title := range strings.FieldsSeq("first second third") {
			s.must(search.Index(ctx, "p", title), search.Preview(ctx, "p", title))
			time.Sleep(time.Second)
		}
		s.expect("0s index first", "10s index third", "32s preview third")
	})
}

func TestOneEventWithSeveralHandlers(t *testing.T) {
	cook(t, func(ctx context.Context, s *service) {
		s.method = func(ctx context.Context, call string) error {
			if info, _ := async.InfoFrom(ctx); call == "thank a" && info.Attempt == 1 {
				return errors.New("busy")
			}
			return nil
		}
		s.must(recipes.PublishOrderPlaced(ctx, s.bus, "a"))
		s.expect("0s thank a", "0s ship a", "1m0s thank a")
	})
}

func TestFanOutAndReport(t *testing.T) {
	cook(t, func(ctx context.Context, s *service) {
		s.method = func(_ context.Context, call string) error {
			return map[string]error{"invoice b": async.Permanent(errors.New("no address"))}[call]
		}
		_, err := recipes.BillAll(ctx, s.bus, "May", []string{"a", "b", "c"})
		s.must(err)
		s.expect("0s invoice a", "0s invoice b", "0s invoice c", "0s 2 of 3 invoices were sent")
	})
}

func TestAReminderThatCanBeWithdrawn(t *testing.T) {
	cook(t, func(ctx context.Context, s *service) {
		carts := recipes.NewCartsProducer(s.bus)
		s.must(recipes.CartChanged(ctx, carts, "left"), recipes.CartChanged(ctx, carts, "paid"))
		time.Sleep(time.Hour)
		s.must(recipes.CartChanged(ctx, carts, "left"), recipes.CartPaid(ctx, s.bus, "paid"))
		s.expect("25h0m0s remind left")
	})
}

func TestAScheduleForEachTenant(t *testing.T) {
	cook(t, func(ctx context.Context, s *service) {
		s.must(recipes.SetDigest(ctx, s.bus, "east", 9, "Asia/Tokyo"),
			recipes.SetDigest(ctx, s.bus, "west", 7, "America/New_York"))
		time.Sleep(71 * time.Hour)
		s.must(recipes.EndDigest(ctx, s.bus, "east"), recipes.EndDigest(ctx, s.bus, "west"))
		s.expect("48h0m0s digest east", "60h0m0s digest west")
	})
}
