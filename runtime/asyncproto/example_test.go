package asyncproto_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/asyncgen/asyncgen/example/shop"
	"github.com/asyncgen/asyncgen/example/shop/rental"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/memory"
)

// A method with protobuf messages needs only its mark: the generator picks the codec.
func Example() {
	ctx := context.Background()
	bus, err := async.New(memory.New(), async.Config{Queue: "rental"})
	shop.Check(err)
	shop.Check(rental.RegisterDesk(bus, &rental.Desk{}))
	shop.Check(bus.Start(ctx))

	loan, err := rental.NewDeskCommands(bus).Extend(ctx, durationpb.New(30*time.Minute))
	shop.Check(errors.Join(err, bus.Close()))
	fmt.Println(loan.AsDuration())
	// Output: 1h30m0s
}
