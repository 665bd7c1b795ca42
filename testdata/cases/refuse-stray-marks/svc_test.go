package svc

type Fake interface {
	//async:command
	Do() error
}
