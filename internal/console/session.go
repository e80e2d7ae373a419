package console

func (c *console) sessionRoutes() {}
