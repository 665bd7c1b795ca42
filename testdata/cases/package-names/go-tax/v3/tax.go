package taxes

type Rate struct{ Percent uint8 }
