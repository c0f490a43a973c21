package main

var sink uint64

//go:noinline
func relax() {
	for i := uint64(0); i < 200000000; i++ { sink = sink*31 + i } // heavy
}

func main() {
	relax()
}
