package main

import "context"

type mailer interface {
	//async:command
	Send(ctx context.Context, to string) error
	//async:command
	purge(ctx context.Context) error
}

type 通知 interface {
	//async:command
	Tell(text string) error
}

func main() { _ = newMailerProducer(nil) }
