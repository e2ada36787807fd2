// Command controllerruntime is a controller-runtime manager with typed objects and metrics on.
package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"bench/protocol"
)

var ctx = context.Background()

type subject struct {
	manager   ctrl.Manager
	empty     client.ObjectList
	handler   *protocol.Handler
	stopwatch *stopwatch
}

func gracePeriod(obj any) int64 {
	if pod, ok := obj.(*corev1.Pod); ok {
		return *pod.Spec.TerminationGracePeriodSeconds
	}
	return obj.(*Widget).Spec.TerminationGracePeriodSeconds
}

func (s *subject) setUp(namespace string) {
	options := ctrl.Options{Metrics: metrics.Options{BindAddress: "127.0.0.1:0"}}
	if namespace != "" {
		options.Cache.DefaultNamespaces = map[string]cache.Config{namespace: {}}
	}
	s.manager = protocol.Must(ctrl.NewManager(protocol.Config(), options))
}

func (s *subject) start() {
	go func() { protocol.Check(s.manager.Start(ctx)) }()
}

func (s *subject) forWidgets(workers int) *builder.Builder {
	s.setUp("")
	return ctrl.NewControllerManagedBy(s.manager).
		For(&Widget{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers})
}

func (s *subject) sync(c protocol.Command) protocol.Reply {
	var kind client.Object
	if c.Kind == "Pod" {
		kind, s.empty = &corev1.Pod{}, &corev1.PodList{}
	} else {
		kind, s.empty = &Widget{}, &WidgetList{}
	}
	s.setUp(c.Namespace)
	s.handler = protocol.NewHandler(c, gracePeriod)
	informer := protocol.Must(s.manager.GetCache().GetInformer(ctx, kind))
	protocol.Must(informer.AddEventHandler(s.handler))
	s.start()
	return s.handler.Adds.Wait()
}

func (s *subject) list(c protocol.Command) protocol.Reply {
	return protocol.Repeat(c.Seconds, func() (int, int64) {
		list := s.empty.DeepCopyObject().(client.ObjectList)
		protocol.Check(s.manager.GetClient().List(ctx, list))
		return protocol.Scan(c, protocol.Must(meta.ExtractList(list)), gracePeriod)
	})
}

func (s *subject) children(c protocol.Command) protocol.Reply {
	widgets := s.forWidgets(c.Workers).Owns(&corev1.ConfigMap{})
	reconciler := &parents{Client: s.manager.GetClient(), settled: protocol.NewTally(c.Count)}
	protocol.Check(widgets.Complete(reconciler))
	s.start()
	return reconciler.settled.Wait()
}

func (s *subject) follow(c protocol.Command) protocol.Reply {
	widgets := s.forWidgets(c.Workers)
	s.stopwatch = &stopwatch{
		Client:    s.manager.GetClient(),
		unchanged: protocol.NewTally(c.Count),
		changed:   protocol.NewTally(c.Events),
	}
	protocol.Check(widgets.Complete(s.stopwatch))
	s.start()
	return s.stopwatch.unchanged.Wait()
}

func main() {
	ctrl.SetLogger(zap.New())
	addWidgets(scheme.Scheme)
	s := &subject{}
	protocol.Serve(protocol.Commands{
		"sync":     s.sync,
		"updates":  func(protocol.Command) protocol.Reply { return s.handler.Updates.Wait() },
		"list":     s.list,
		"children": s.children,
		"follow":   s.follow,
		"delays":   func(protocol.Command) protocol.Reply { return s.stopwatch.wait() },
	})
}
