"""Carvel's fetch, template and deploy stages, carried out by the real programs.

    with WorkDirs(parent) as dirs, Sidecar(socket) as sidecar:      # or OwnSidecar(argv)
        sidecar.configure(Network(ca_certs=pem), stop)
        access = ClusterAccess(client)
        fetcher = Fetcher(sidecar, client.get, dirs)
        templater = Templater(sidecar, client.get, dirs, access, controller_version="0.53.0")
        kapp = Kapp(access, dirs)

        with dirs.new() as work:
            fetched = fetcher.fetch(app, app["spec"]["fetch"], work, stop)
            rendered = templater.template(app, app["spec"]["template"], fetched.directory, stop)
        deployed = kapp.deploy(app, rendered, stop)

A stage does not raise for bad input, a failed program or a set Stop. It returns a `Result` that is
fit for a status, so check `ok` before going on. Threads may share all of these objects.

This file imports nothing, so that the sidecar's process loads `sidecar_server` and no client.
"""
