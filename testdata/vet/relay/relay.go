// Package relay hands on a type of base, so that its users need not import that.
package relay

import "app/base"

type Deps struct{ Mailer base.Mailer }
