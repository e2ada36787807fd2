// A candidate that uses client-go's leader election. It takes the arguments of candidate.py and
// prints the same lines.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os/signal"
	"sync"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

func say(what string) {
	fmt.Printf("%.6f %s\n", float64(time.Now().UnixMicro())/1e6, what)
}

func main() {
	kubeconfig := flag.String("kubeconfig", "", "")
	namespace := flag.String("namespace", "", "")
	identity := flag.String("identity", "", "")
	lease := flag.Float64("lease", 0, "seconds")
	deadline := flag.Float64("deadline", 0, "seconds")
	retry := flag.Float64("retry", 0, "seconds")
	flag.Parse()
	seconds := func(s *float64) time.Duration { return time.Duration(*s * float64(time.Second)) }

	if *kubeconfig == "" {
		log.Fatal("--kubeconfig is required: this never uses a cluster from the environment")
	}
	config, err := clientcmd.BuildConfigFromFlags("", *kubeconfig)
	if err != nil {
		log.Fatal(err)
	}
	config.QPS = -1

	// client-go releases the Lease without waiting for the leader's work, so a signal ends the
	// work first and the election second.
	signalled, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	election, cancel := context.WithCancel(context.Background())
	var working sync.Mutex
	go func() {
		<-signalled.Done()
		working.Lock()
		cancel()
	}()

	work := func(term context.Context) {
		working.Lock()
		defer working.Unlock()
		say("began")
		for term.Err() == nil && signalled.Err() == nil {
			say("leading")
			time.Sleep(20 * time.Millisecond)
		}
		say("ended")
	}

	for election.Err() == nil { // an elector runs one term
		leaderelection.RunOrDie(election, leaderelection.LeaderElectionConfig{
			Lock: &resourcelock.LeaseLock{
				LeaseMeta:  metav1.ObjectMeta{Namespace: *namespace, Name: "lock"},
				Client:     coordination.NewForConfigOrDie(config),
				LockConfig: resourcelock.ResourceLockConfig{Identity: *identity},
			},
			LeaseDuration:   seconds(lease),
			RenewDeadline:   seconds(deadline),
			RetryPeriod:     seconds(retry),
			ReleaseOnCancel: true,
			Callbacks: leaderelection.LeaderCallbacks{
				OnStartedLeading: work,
				OnStoppedLeading: func() {},
			},
		})
	}
}
