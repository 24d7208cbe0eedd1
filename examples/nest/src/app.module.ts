import { Module } from '@nestjs/common'
import { SpillwayModule } from '@spillway/nest'
import { AppController } from './app.controller.js'

@Module({
  // Each client address may burst 5 requests, and then earns one every 6 seconds.
  imports: [SpillwayModule.forRoot({ rate: '10/min', capacity: 5 })],
  controllers: [AppController],
})
export class AppModule {}
