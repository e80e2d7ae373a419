package console

func (c *console) pageRoutes() {}
