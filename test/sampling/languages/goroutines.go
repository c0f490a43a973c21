package main

import (
	"crypto/sha256"
	"net"
	"os"
	"runtime"
	"time"
)

var sum [32]byte
var block = make([]byte, 1<<16)

//go:noinline
func digest() {
	for start := time.Now(); time.Since(start) < 300*time.Millisecond; {
		sum = sha256.Sum256(block)
	}
}

//go:noinline
func commit() {
	time.Sleep(80 * time.Millisecond) // the sleeping line
}

func commitAll() {
	done := make(chan bool)
	go func() {
		for round := 0; round < 6; round++ {
			commit()
		}
		done <- true
	}()
	<-done
}

//go:noinline
func analyze(done chan bool) {
	for start := time.Now(); time.Since(start) < 35*time.Millisecond; {
	}
	done <- true
}

func heartbeat() {
	for {
		time.Sleep(30 * time.Millisecond)
	}
}

func watchdog(alarm chan bool) {
	time.Sleep(time.Minute)
	alarm <- true
}

type table[T any] struct{ rows []T }

// Its garbage wakes the runtime's own timers.
func (t *table[T]) refill(row func(int) T) {
	t.rows = make([]T, 10000)
	for round := 0; round < 100; round++ {
		for index := range t.rows {
			t.rows[index] = row(index * round % 7)
		}
	}
}

func main() {
	never := make(chan bool)
	switch os.Args[1] {
	case "digest":
		go watchdog(never)
		digest()
	case "serving":
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			panic(err)
		}
		go listener.Accept()
		commitAll()
	case "crowded":
		for count := 0; count < 2000; count++ {
			go func() { <-never }()
		}
		commitAll()
	case "beside":
		runtime.GOMAXPROCS(1)
		for round := 0; round < 8; round++ {
			done := make(chan bool, 1)
			go analyze(done)
			commit()
			<-done
		}
	case "after":
		go func() {
			for {
				<-time.After(10 * time.Millisecond)
			}
		}()
		for count := 0; count < 5; count++ {
			<-time.After(80 * time.Millisecond) // the receiving line
		}
	case "alone":
		var numbers table[int]
		for start := time.Now(); time.Since(start) < 1500*time.Millisecond; {
			numbers.refill(func(number int) int { return number })
		}
	case "bystanders":
		go heartbeat()
		go watchdog(never)
		<-time.After(300 * time.Millisecond)
	}
}
