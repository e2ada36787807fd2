// Command typed caches Pods with client-go's generated informer, over protobuf.
package main

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	listers "k8s.io/client-go/listers/core/v1"

	"bench/protocol"
)

func gracePeriod(obj any) int64 {
	return *obj.(*corev1.Pod).Spec.TerminationGracePeriodSeconds
}

func main() {
	config := protocol.Config()
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf
	client := kubernetes.NewForConfigOrDie(config)

	var handler *protocol.Handler
	var lister listers.PodLister
	protocol.Serve(protocol.Commands{
		"sync": func(c protocol.Command) protocol.Reply {
			factory := informers.NewSharedInformerFactoryWithOptions(
				client, 0, informers.WithNamespace(c.Namespace))
			pods := factory.Core().V1().Pods()
			handler, lister = protocol.NewHandler(c, gracePeriod), pods.Lister()
			protocol.Must(pods.Informer().AddEventHandler(handler))
			factory.Start(wait.NeverStop)
			return handler.Adds.Wait()
		},
		"updates": func(protocol.Command) protocol.Reply { return handler.Updates.Wait() },
		"list": func(c protocol.Command) protocol.Reply {
			return protocol.Repeat(c.Seconds, func() (int, int64) {
				return protocol.Scan(c, protocol.Must(lister.List(labels.Everything())), gracePeriod)
			})
		},
	})
}
