package svc

import "context"

type Draft struct {
	Text  string
	cache []byte
}

type Fault struct {
	Text  string
	cause error
}

func (f Fault) Error() string { return f.Text }

type Tracker interface {
	//async:command allow=attrs,draft,result,Fault errors=Fault
	Track(ctx context.Context, attrs map[string]any, draft Draft) (any, error)
}
