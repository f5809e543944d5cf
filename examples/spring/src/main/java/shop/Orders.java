package shop;

import jakarta.persistence.EntityManager;
import jakarta.persistence.PersistenceContext;
import org.springframework.stereotype.Service;
import org.springframework.transaction.annotation.Transactional;

@Service
public class Orders {
    @PersistenceContext private EntityManager entities;
    private final Catalog catalog;

    Orders(Catalog catalog) {
        this.catalog = catalog;
    }

    @Transactional
    public Order place(long productId, int shipping) {
        var order = new Order();
        order.shipping = shipping;
        entities.persist(order);

        var item = new Item();
        item.orderId = order.id;
        item.productId = productId;
        // Read again: the price may have changed while the quote was awaited.
        item.cents = catalog.find(productId).orElseThrow().cents;
        entities.persist(item);
        return order;
    }
}
