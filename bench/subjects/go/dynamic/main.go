// Command dynamic caches any kind with client-go's dynamic informer, which speaks JSON.
package main

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"

	"bench/protocol"
)

var resources = map[string]schema.GroupVersionResource{
	"Pod":    {Version: "v1", Resource: "pods"},
	"Widget": {Group: "bench.example.com", Version: "v1", Resource: "widgets"},
}

func gracePeriod(obj any) int64 {
	value, _, err := unstructured.NestedInt64(
		obj.(*unstructured.Unstructured).Object, "spec", "terminationGracePeriodSeconds")
	return protocol.Must(value, err)
}

func main() {
	client := dynamic.NewForConfigOrDie(protocol.Config())

	var handler *protocol.Handler
	var lister cache.GenericLister
	protocol.Serve(protocol.Commands{
		"sync": func(c protocol.Command) protocol.Reply {
			factory := dynamicinformer.NewFilteredDynamicSharedInformerFactory(client, 0, c.Namespace, nil)
			objects := factory.ForResource(resources[c.Kind])
			handler, lister = protocol.NewHandler(c, gracePeriod), objects.Lister()
			protocol.Must(objects.Informer().AddEventHandler(handler))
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
