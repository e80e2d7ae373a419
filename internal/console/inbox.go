package console

func (c *console) inboxRoutes() {}
