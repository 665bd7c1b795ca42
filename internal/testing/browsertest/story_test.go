package browsertest

import (
	"bytes"
	"context"
	"errors"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/go-rod/rod/lib/proto"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/admin"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// The page's process has the cipher, and hides the card's number.
func TestASupportEngineersDayOnMySQL(t *testing.T) {
	cipher, err := async.NewCipher(make([]byte, 32))
	v := newVisit(t, testserver.SharedMariaDB(t).Database(t), 0, admin.Config{
		Redact: func(_ string, data []byte) []byte { return bytes.ReplaceAll(data, []byte("4242"), []byte("card")) },
	}, cipher)
	v.Must(err)
	shop := backendtest.NewShop(v.Bus(async.Config{Cipher: cipher, Backoff: func(int) time.Duration { return 0 }}))
	v.Must(errors.Join(
		shop.Register(checkout, charge),
		testjobs.RegisterCustomers(shop.Bus, testjobs.Personal(func(context.Context, string, string, int) error {
			return nil
		})),
		shop.Bus.Start(t.Context()),
	))
	for _, step := range []func(*visit, *backendtest.Shop){aWorkflow, theHistory, withoutScripts} {
		step(v, shop)
	}
}

func checkout(ctx context.Context, s *backendtest.Shop, key string, n int) error {
	_, err := async.Step(ctx, "look up the card", func(context.Context) (string, error) { return "4242", nil })
	_, failure := s.Charge(ctx, key, n)
	_, timeout := backendtest.AwaitPacked(ctx, key, 72*time.Hour)
	return errors.Join(err, failure, timeout, s.Notify(ctx, key, n))
}

// charge fails its first try.
func charge(ctx context.Context, _ string, _ int) error {
	if info, _ := async.InfoFrom(ctx); info.Attempt == 1 {
		return errors.New("the gateway does not answer " + script)
	}
	return async.SetProgress(ctx, async.Progress{Done: 2, Total: 3, Cursor: "after 4242"})
}

func aWorkflow(v *visit, shop *backendtest.Shop) {
	id := v.Launch(shop, "order-7", 1250).ID()
	v.Must(shop.Packed(v.ctx(), "order-8", "stray"))
	v.open("")
	v.search("  " + id + " ")
	v.MustElementR("#steps li", "It waits for the signal packed")
	look(v.Rig, v.Page, "workflow")
	v.expectNoCard()
	v.Must(shop.Packed(v.ctx(), "order-7", "parcel-1"))
	v.MustElementR("#command .tag", "succeeded")
	v.follow("#steps a", "charge")
	v.MustElementR("#tries td", "the gateway does not answer")
	v.MustElementR("#command dd", "2 of 3")
	look(v.Rig, v.Page, "command")
	v.expectNoCard()
	v.follow("#command dd a", id)
	v.follow("nav a", "Signals")
	v.MustElementR(".list tr", "stray")
	look(v.Rig, v.Page, "signals")
}

func (v *visit) expectNoCard() {
	if html := v.MustElement("main").MustHTML(); regexp.MustCompile(`[^-0-9a-f]4242[^-0-9a-f]`).MatchString(html) {
		v.Errorf("it shows the card:\n%s", html)
	}
}

func theHistory(v *visit, shop *backendtest.Shop) {
	mails := slices.Repeat([]testjobs.CustomersMailCommand{{Customer: "4711", Note: "invoice"}}, 55)
	v.Must(async.SendAll(v.ctx(), v.bus, mails))
	v.History(shop.Bus, async.HistoryQuery{Command: "mail"}, len(mails))
	v.search("4711")
	v.MustElementR(".list tr", `"note":"invoice"`)
	look(v.Rig, v.Page, "search")
	v.follow(".list a", "mail")
	v.press("#command button", "Send again", "Sent it again")
	v.MustElementR("#command .tag", "succeeded")

	v.follow("nav a", "History")
	v.MustElement("[name=index]").MustSelect("customer")
	v.MustElement("[name=key]").MustInput("4711")
	v.follow("#filter button", "Filter")
	v.follow("a", "Next page")
	if rows := len(v.MustElements(".list tbody tr")); rows != 6 {
		v.Errorf("the second page has %d", rows)
	}
	look(v.Rig, v.Page, "history")
	v.follow("a", "Previous page")
	v.follow("#all a", "Erase this customer")
	v.confirm("Erase 56 commands", "Erased 56 commands")
	v.MustElementR(".empty", "None of these has ended")
}

// The second click lands on the page that has followed the first, whose button would undo it.
func withoutScripts(v *visit, _ *backendtest.Shop) {
	v.open("")
	v.MustElementR("#queue-main button", "Pause").MustHover()
	v.Must(proto.EmulationSetScriptExecutionDisabled{Value: true}.Call(v.Page))
	// The time of the styles stands still, so that a slow machine makes no difference.
	v.Must(errors.Join(proto.AnimationEnable{}.Call(v.Page), proto.AnimationSetPlaybackRate{}.Call(v.Page)))
	for _, do := range []func(){func() { v.Must(proto.PageReload{}.Call(v.Page)) }, func() { v.click(1) }} {
		loaded := v.WaitNavigation(proto.PageLifecycleEventNameLoad)
		do()
		loaded()
	}
	before := v.posts.Load()
	time.Sleep(time.Second)
	v.click(2)
	time.Sleep(time.Second)
	if paused := v.Overview(v.bus).Queues[0].Paused; !paused || v.posts.Load() != before {
		v.Errorf("the second click has made %d changes, and the pause is %t", v.posts.Load()-before, paused)
	}
}

func (v *visit) click(count int) { v.Must(v.Mouse.Click(proto.InputMouseButtonLeft, count)) }
