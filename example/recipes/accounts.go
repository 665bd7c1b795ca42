package recipes

import "context"

// Accounts runs each account's commands one at a time.
type Accounts interface {
	//async:command order=account
	Post(ctx context.Context, account string, cents int) error
	//async:command order=account
	Close(ctx context.Context, account string) error
}

// PayOut closes an account after its last payment, even if that has to be retried.
func PayOut(ctx context.Context, accounts Accounts, account string, cents int) error {
	if err := accounts.Post(ctx, account, -cents); err != nil {
		return err
	}
	return accounts.Close(ctx, account)
}
