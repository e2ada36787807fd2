// Package protocol is the Go end of the harness's line protocol, which ../protocol.py describes.
package protocol

import (
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Command holds the arguments of every command. Each uses a few.
type Command struct {
	Do, Kind, Namespace    string
	Count, Events, Workers int
	Read                   bool
	Seconds                float64
}

// Reply is what a subject says that it did.
type Reply map[string]any

// Commands maps a command's name to its work.
type Commands map[string]func(Command) Reply

// Serve reports that the subject is ready, then answers commands until its input ends.
func Serve(commands Commands) {
	commands["collect"] = func(Command) Reply {
		debug.FreeOSMemory()
		return Reply{}
	}
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	Check(out.Encode(Reply{}))
	for {
		var command Command
		err := in.Decode(&command)
		if errors.Is(err, io.EOF) {
			return
		}
		Check(err)
		work, known := commands[command.Do]
		if !known {
			log.Fatalf("unknown command %q", command.Do)
		}
		Check(out.Encode(work(command)))
	}
}

// Config reaches the benchmark's API server, with no client-side rate limit.
func Config() *rest.Config {
	file := Must(clientcmd.LoadFromFile(os.Getenv("KUBECONFIG")))
	Check(clientcmd.ResolveLocalPaths(file))
	config := Must(clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig())
	config.QPS = -1
	return config
}

// Tally counts pieces of work and sums a value from each.
type Tally struct {
	goal    int
	reached chan struct{}

	mu       sync.Mutex // guards count and checksum
	count    int
	checksum int64
}

// NewTally returns a tally that is complete after goal calls of Add.
func NewTally(goal int) *Tally {
	return &Tally{goal: goal, reached: make(chan struct{})}
}

// Add counts one piece of work.
func (t *Tally) Add(value int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.count++
	t.checksum += value
	if t.count == t.goal {
		close(t.reached)
	}
}

// Wait blocks until the goal is reached.
func (t *Tally) Wait() Reply {
	<-t.reached
	t.mu.Lock()
	defer t.mu.Unlock()
	return Reply{"count": t.count, "checksum": t.checksum}
}

// Repeat calls round at least once, and again until the seconds are over.
func Repeat(seconds float64, round func() (count int, checksum int64)) Reply {
	start := time.Now()
	for rounds := 1; ; rounds++ {
		count, checksum := round()
		if time.Since(start).Seconds() >= seconds {
			return Reply{"rounds": rounds, "count": count, "checksum": checksum}
		}
	}
}

// Check ends the process on an error: a subject that limps on would give a false figure.
func Check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Must is Check for a call that also returns a value.
func Must[T any](value T, err error) T {
	Check(err)
	return value
}
