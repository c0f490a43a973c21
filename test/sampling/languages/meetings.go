// Goroutines that wait for each other in several ways. The second argument names a function that takes half as long.
package main

import (
	"os"
	"sync"
	"time"
)

var sink float64

func rounds(name string, ms int) int {
	if len(os.Args) > 2 && os.Args[2] == name {
		return ms * 200000
	}
	return ms * 400000
}

//go:noinline
func blur(ms int) {
	x := 1.0
	for left := rounds("blur", ms); left > 0; left-- {
		x = x*0.999 + 1
	}
	sink = x
}

//go:noinline
func measure(ms int) {
	x := 1.0
	for left := rounds("measure", ms); left > 0; left-- {
		x = x*0.998 + 1
	}
	sink = x
}

//go:noinline
func dither(ms int) {
	x := 1.0
	for left := rounds("dither", ms); left > 0; left-- {
		x = x*0.997 + 1
	}
	sink = x
}

func both(one, other func()) {
	var group sync.WaitGroup
	group.Add(2)
	go func() { defer group.Done(); one() }()
	go func() { defer group.Done(); other() }()
	group.Wait()
}

func main() {
	var lock sync.Mutex
	takeTurns := func() {
		for turn := 0; turn < 8; turn++ {
			measure(3)
			lock.Lock()
			blur(5)
			lock.Unlock()
		}
	}
	if os.Args[1] == "ticker" {
		go func() {
			for range time.Tick(50 * time.Millisecond) {
				measure(30)
			}
		}()
	}
	for round := 0; round < 25; round++ {
		switch os.Args[1] {
		case "joined":
			both(func() { blur(18) }, func() { measure(15) })
		case "received":
			done := make(chan bool)
			go func() { measure(15); done <- true }()
			blur(18)
			<-done
		case "collected":
			var group sync.WaitGroup
			group.Add(1)
			go func() { measure(15); group.Done() }()
			blur(18)
			group.Wait()
		case "forgotten":
			go measure(15)
			blur(18)
		case "locked":
			if round%3 == 0 {
				both(takeTurns, takeTurns)
			}
		case "ticker":
			blur(18)
		}
		dither(10)
	}
}
