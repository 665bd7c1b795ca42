package bus

type Route []string
